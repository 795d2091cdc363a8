#include "disk/snapshot.h"

#include <errno.h>
#include <fcntl.h>

static int write_pieces(folder *folder, int file, dump *dump, const atomic_bool *cancelled, uint64_t *size) {
    enum { SYNC_EVERY = 2 << 20 }; /* The log's syncs queue behind ours, so ours are kept short. */

    bytes piece = {0};
    int error = 0;
    *size = 0;
    for (bool ended = false; !ended && error == 0; *size += piece.size) {
        problem problem;
        piece.size = 0;
        error = *cancelled ? ECANCELED : dump_next(dump, &piece, &ended, &problem) ? 0 : ENOMEM;
        if (error == 0) error = folder->write(folder, file, piece.data, piece.size, *size);
        if (error == 0 && (*size + piece.size) / SYNC_EVERY > *size / SYNC_EVERY) error = folder->sync(folder, file);
    }
    bytes_release(&piece);
    return error;
}

bool snapshot_write(folder *folder, dump *dump, uint64_t sequence, const atomic_bool *cancelled, uint64_t *size,
                    problem *problem) {
    file_name name = file_name_of(FILE_SNAPSHOT, sequence, true);
    int file = -1, error = dump == NULL ? ENOMEM : folder->open(folder, name.text, O_RDWR | O_CREAT | O_TRUNC, &file);
    if (error == 0) error = write_pieces(folder, file, dump, cancelled, size);
    if (error == 0) error = file_finish(folder, file, FILE_SNAPSHOT, sequence);
    if (file >= 0) folder->close(folder, file);
    if (error != 0) folder->remove(folder, name.text);
    return error == 0 || refuse_file(folder, "write", name.text, error, problem);
}

static void prune(folder *folder, uint64_t sequence, bool stop_marks) {
    bytes names = {0};
    if (folder->list(folder, &names) != 0) names.size = 0;
    for (size_t at = 0; at < names.size; at += strlen((char *)names.data + at) + 1) {
        file_type type;
        uint64_t number;
        bool unfinished;
        if (file_name_parse((char *)names.data + at, &type, &number, &unfinished) && number < sequence &&
            (type == FILE_STOPPED) == stop_marks)
            folder->remove(folder, (char *)names.data + at);
    }
    bytes_release(&names);
}

void snapshot_prune(folder *folder, uint64_t sequence) {
    prune(folder, sequence, false);
}

bool mark_clean_stop(folder *folder, uint64_t sequence, problem *problem) {
    file_name name = file_name_of(FILE_STOPPED, sequence, false);
    int file, error = folder->open(folder, name.text, O_RDWR | O_CREAT | O_TRUNC, &file);
    if (error != 0) return refuse_file(folder, "create", name.text, error, problem);
    folder->close(folder, file);
    error = folder->sync_names(folder);
    if (error != 0) return refuse_file(folder, "create", name.text, error, problem);
    prune(folder, sequence, true);
    return true;
}
