#include "api/shard_reads.h"

void shard_reads_add(shard_reads *reads, shard_read *read) {
    *(reads->first != NULL ? &reads->last->next : &reads->first) = read;
    reads->last = read;
    reads->count++;
    reads->bytes += read->bytes;
}

void shard_reads_drop_first(shard_reads *reads) {
    shard_read *first = reads->first;
    reads->first = first->next;
    reads->count--;
    reads->bytes -= first->bytes;
    first->free(first);
}

void shard_reads_drop_all(shard_reads *reads) {
    while (reads->first != NULL) shard_reads_drop_first(reads);
}
