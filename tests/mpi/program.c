/* Prints `RANK of SIZE sum SUM neighbours N`, where N ranks share its node. An argument makes rank 1 go wrong. */
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

int main(int count, char **arguments) {
    const char *fault = count > 1 ? arguments[1] : "";
    int rank, size, sum, neighbours;
    MPI_Comm node;
    MPI_Init(&count, &arguments);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
    MPI_Comm_size(node, &neighbours);
    if (rank == 1 && !strcmp(fault, "abort")) MPI_Abort(MPI_COMM_WORLD, 7);
    if (rank == 1 && !strcmp(fault, "die")) raise(SIGKILL);
    MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    printf("%d of %d sum %d neighbours %d\n", rank, size, sum, neighbours);
    return MPI_Finalize();
}
