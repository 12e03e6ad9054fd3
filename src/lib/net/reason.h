/* Why an attempt was denied: a word for the record, and a phrase for a person or an agent. */
#pragma once

/* Among the reasons that rules give, a later one means that a rule came closer to matching. */
enum reason {
    REASON_NONE, /* allowed */
    REASON_UNLISTED,
    REASON_PORT,
    REASON_METHOD,
    REASON_PATH,
    REASON_OPERATION,
    REASON_PUSH,
    REASON_UNREADABLE,
    REASON_AMBIGUOUS,
    REASON_EXPIRED,
    REASON_DENY_RULE,
    REASON_PRIVATE_ADDRESS,
    REASON_RESERVED_ADDRESS,
    REASON_PROXY,
    REASON_UDP,
    REASON_RECORD_TYPE,
    REASON_MISMATCH,
    REASON_MALFORMED,
    REASON_UNSUPPORTED,
    REASON_FOREIGN,
    REASON_MISPLACED,
    REASON_PLAIN_TEXT,
    REASON_NEW_CREDENTIAL,
    REASON_LOGGED_OUT,
    REASON_MAX_REQUESTS,
    REASON_UPLOAD,
    REASON_BUSY,
    REASON_NO_GATEWAY,
    REASON_REFUSED,
    REASON_UNANSWERED,
    REASON_TOO_MANY,
    REASON_IMPOSSIBLE,
    REASON_UNTRUSTED,
    REASON_REVOKED,
    REASON_CALLER,
    REASON_ARGUMENTS,
    REASON_COUNT
};

const char *reason_word(enum reason reason);
const char *reason_phrase(enum reason reason);

/* The phrase, and then any detail, as a new string. */
char *reason_explain(enum reason reason, const char *detail);

/* The reason with this word; REASON_NONE if there is none. */
enum reason reason_find(const char *word);
