#include "disk/snapshot.h"

#include <errno.h>
#include <fcntl.h>

static int write_pieces(vfs *vfs, int file, dump *dump, const atomic_bool *cancelled, uint64_t *size) {
    enum { SYNC_EVERY = 2 << 20 }; /* The log's syncs queue behind ours, so ours are kept short. */

    bytes piece = {0};
    int errnum = 0;
    *size = 0;
    for (bool ended = false; !ended && errnum == 0; *size += piece.size) {
        error error;
        piece.size = 0;
        errnum = *cancelled ? ECANCELED : dump_next(dump, &piece, &ended, &error) ? 0 : ENOMEM;
        if (errnum == 0) errnum = vfs->write(vfs, file, piece.data, piece.size, *size);
        if (errnum == 0 && (*size + piece.size) / SYNC_EVERY > *size / SYNC_EVERY) errnum = vfs->sync(vfs, file);
    }
    bytes_release(&piece);
    return errnum;
}

bool snapshot_write(vfs *vfs, dump *dump, uint64_t sequence, const atomic_bool *cancelled, uint64_t *size,
                    error *error) {
    file_name name = file_name_of(FILE_SNAPSHOT, sequence, true);
    int file = -1, errnum = dump == NULL ? ENOMEM : vfs->open(vfs, name.text, O_RDWR | O_CREAT | O_TRUNC, &file);
    if (errnum == 0) errnum = write_pieces(vfs, file, dump, cancelled, size);
    if (errnum == 0) errnum = file_finish(vfs, file, FILE_SNAPSHOT, sequence);
    if (file >= 0) vfs->close(vfs, file);
    if (errnum != 0) vfs->remove(vfs, name.text);
    return errnum == 0 || file_error(vfs, "write", name.text, errnum, error);
}

static void prune(vfs *vfs, uint64_t sequence, bool stop_marks) {
    bytes names = {0};
    if (vfs->list(vfs, &names) != 0) names.size = 0;
    for (size_t at = 0; at < names.size; at += strlen((char *)names.data + at) + 1) {
        file_type type;
        uint64_t number;
        bool unfinished;
        if (file_name_parse((char *)names.data + at, &type, &number, &unfinished) && number < sequence &&
            (type == FILE_STOPPED) == stop_marks)
            vfs->remove(vfs, (char *)names.data + at);
    }
    bytes_release(&names);
}

void snapshot_prune(vfs *vfs, uint64_t sequence) {
    prune(vfs, sequence, false);
}

bool mark_clean_stop(vfs *vfs, uint64_t sequence, error *error) {
    file_name name = file_name_of(FILE_STOPPED, sequence, false);
    int file, errnum = vfs->open(vfs, name.text, O_RDWR | O_CREAT | O_TRUNC, &file);
    if (errnum != 0) return file_error(vfs, "create", name.text, errnum, error);
    vfs->close(vfs, file);
    errnum = vfs->sync_names(vfs);
    if (errnum != 0) return file_error(vfs, "create", name.text, errnum, error);
    prune(vfs, sequence, true);
    return true;
}
