#include "lib/base/mode.h"

#include <stdlib.h>
#include <string.h>

enum { READ = 0444, WRITE = 0222, EXECUTE = 0111 };

static mode_t read_classes(const char **text)
{
    mode_t classes = 0;

    for (; **text && strchr("ugoa", **text); ++*text)
        classes |= **text == 'u'   ? S_IRWXU
                   : **text == 'g' ? S_IRWXG
                   : **text == 'o' ? S_IRWXO
                                   : ACCESSPERMS;
    return classes ?: ACCESSPERMS;
}

static mode_t read_permissions(const char **text, mode_t old)
{
    mode_t bits = 0;

    for (; **text && strchr("rwxXst", **text); ++*text)
        if (**text == 'r' || **text == 'w')
            bits |= **text == 'r' ? READ : WRITE;
        else if (**text == 'x' || (**text == 'X' && (S_ISDIR(old) || old & EXECUTE)))
            bits |= EXECUTE;
    return bits;
}

bool mode_change(const char *text, mode_t *mode)
{
    if (*text && strlen(text) <= strlen("07777") && !text[strspn(text, "01234567")]) {
        *mode = (*mode & S_IFMT) | ((mode_t)strtoul(text, NULL, 8) & ALLPERMS);
        return true;
    }
    do {
        mode_t classes = read_classes(&text);

        if (!*text || !strchr("+-=", *text))
            return false;
        while (*text && strchr("+-=", *text)) {
            char sign = *text++;
            mode_t bits = read_permissions(&text, *mode) & classes;

            *mode = sign == '-' ? *mode & ~bits : (*mode & ~(sign == '=' ? classes : 0)) | bits;
        }
    } while (*text++ == ',');
    return !text[-1];
}
