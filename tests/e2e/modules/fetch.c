/* A module with WASIX's sockets. `fetch HOST TEXT` sends TEXT to port 80, and prints the reply. */
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#ifdef __wasm__
#define WASIX(name) __attribute__((import_module("wasix_32v1"), import_name(#name))) int name
#else
#define WASIX(name) int name
#endif

enum { INET = 1, STREAM = 1, TCP = 6, PORT = 80, ADDRESSES = 4 };

struct address {
    uint16_t family;
    uint8_t bytes[16];
};

struct peer {
    uint16_t family, port;
    uint8_t bytes[16];
};

WASIX(resolve)(const char *host, size_t length, int port, struct address *, size_t, size_t *found);
WASIX(sock_open)(int family, int type, int protocol, int *fd);
WASIX(sock_connect)(int fd, const struct peer *);

int main(int count, char **words)
{
    struct address addresses[ADDRESSES];
    struct peer peer = {INET, PORT};
    char reply[4096];
    size_t found;
    int fd;

    if (count != 3 || resolve(words[1], strlen(words[1]), PORT, addresses, ADDRESSES, &found))
        return 1;
    for (size_t i = 0; i < found; i++)
        if ((uint8_t)addresses[i].family == INET)
            memcpy(peer.bytes, addresses[i].bytes, sizeof peer.bytes);
    if (sock_open(INET, STREAM, TCP, &fd) || sock_connect(fd, &peer) ||
        write(fd, words[2], strlen(words[2])) < 0)
        return 2;
    for (ssize_t got; (got = read(fd, reply, sizeof reply)) > 0;)
        fwrite(reply, 1, (size_t)got, stdout);
    return 0;
}
