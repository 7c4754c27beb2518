// A peer that is killed, or that becomes another program, stops answering.
#include "../rig.h"

int main(void) {
    struct ibv_context* context = open_device(0);
    for (int round = 0; round < 8; round++) {
        struct end end;
        int line, execs = round % 2, waits = round / 2 % 2;
        enum ibv_wr_opcode opcode = round < 4 ? IBV_WR_RDMA_READ : IBV_WR_RDMA_WRITE;
        pid_t child = fork_pair(context, &end, &line);
        if (!child) {
            meet(line);
            if (execs) execlp("sleep", "sleep", "60", NULL);
            raise(SIGKILL);
        }
        CHECK(run(&end, opcode, SIZE) == IBV_WC_SUCCESS);
        meet(line);
        enum ibv_wc_status status;
        if (waits && !execs) {
            CHECK(waitpid(child, NULL, 0) == child);
            status = run(&end, opcode, SIZE);
        } else {
            while ((status = run(&end, opcode, SIZE)) == IBV_WC_SUCCESS) {
            }
            CHECK(!kill(child, SIGKILL) && waitpid(child, NULL, 0) == child);
        }
        CHECK(status == IBV_WC_RETRY_EXC_ERR);
    }
}
