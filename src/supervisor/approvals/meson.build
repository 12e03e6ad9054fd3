core_sources += files(
  'approvals.c',
  'approver.c',
  'ask_socket.c',
  'prompt.c',
  'question.c',
  'screenshot.c',
)
