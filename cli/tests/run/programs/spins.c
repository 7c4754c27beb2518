// Two processes that only spin on memory, the last of which exits right after its post.
#include "../rig.h"

enum { ROUNDS = 200, LENGTH = 5000 };

int main(void) {
    struct end end;
    int line;
    pid_t child = fork_pair(open_device(0), &end, &line);
    volatile unsigned char* bytes = (unsigned char*)end.bytes;
    for (int round = 1; round <= ROUNDS; round++) {
        if (round % 2 == !!child) {
            memset(end.bytes, round, LENGTH);
            CHECK(!post(&end, IBV_WR_RDMA_WRITE, LENGTH, IBV_SEND_SIGNALED, 0));
            if (round < ROUNDS) next_completion(&end);
        } else {
            while (bytes[LENGTH - 1] != round) {
            }
            for (int at = 0; at < LENGTH; at++) CHECK(bytes[at] == round);
        }
    }
    if (child) await_success(child);
}
