core_sources += files(
  'aws.c',
  'arguments.c',
  'databases.c',
  'describe.c',
  'desktop.c',
  'document.c',
  'dotfiles.c',
  'duration.c',
  'image.c',
  'installed.c',
  'key_combo.c',
  'keys.c',
  'login_template.c',
  'logins.c',
  'methods.c',
  'narrow.c',
  'network.c',
  'policy.c',
  'preset.c',
  'push.c',
  'secrets.c',
  'setup.c',
  'spelling.c',
  'tools.c',
  'tunnels.c',
  'types.c',
  'when.c',
)

preset_files = []
foreach name : ['caches', 'claude', 'codex', 'gemini', 'gh', 'git', 'node', 'opencode', 'python']
  preset_files += meson.project_source_root() / 'presets' / name + '.yaml'
endforeach
core_sources += custom_target(
  input: preset_files, output: 'preset_texts.c', capture: true,
  command: [find_program(meson.project_source_root() / 'scripts/embed-presets'), '@INPUT@'],
)

install_data(meson.project_source_root() / 'schema/policy.schema.json')
