/* Prints `RANK of SIZE sum SUM neighbours N`, where N ranks share its node. An argument makes rank 1 go wrong. */
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

int main(int count, char **arguments) {
    const char *fault = count > 1 ? arguments[1] : "";
    int rank, size, sum, neighbours, *shared;
    MPI_Comm node;
    MPI_Win window;
    MPI_Init(&count, &arguments);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
    MPI_Comm_size(node, &neighbours);
    if (rank == 1 && !strcmp(fault, "abort")) MPI_Abort(MPI_COMM_WORLD, 7);
    if (rank == 1 && !strcmp(fault, "die")) raise(SIGKILL);
    /* The rank goes through a window, so that the node's shared memory is used too. */
    MPI_Win_allocate_shared(sizeof *shared, 1, MPI_INFO_NULL, node, &shared, &window);
    *shared = rank;
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Allreduce(shared, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    MPI_Win_free(&window);
    printf("%d of %d sum %d neighbours %d\n", rank, size, sum, neighbours);
    return MPI_Finalize();
}
