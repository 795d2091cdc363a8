#include "input/program.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MOST_WARNINGS = 3 };

int program_start(program *program, const char *const *words) {
    int output[2];
    program->name = words[0];
    program->messages = fdopen(memfd_create("messages", MFD_CLOEXEC), "r");
    if (program->messages == NULL || pipe2(output, O_CLOEXEC) != 0) return -1;
    posix_spawn_file_actions_t actions;
    if (posix_spawn_file_actions_init(&actions) != 0 ||
        posix_spawn_file_actions_adddup2(&actions, output[1], STDOUT_FILENO) != 0 ||
        posix_spawn_file_actions_adddup2(&actions, fileno(program->messages), STDERR_FILENO) != 0)
        fail("out of memory");
    int error = posix_spawnp(&program->pid, words[0], &actions, NULL, (char *const *)words, environ);
    posix_spawn_file_actions_destroy(&actions);
    close(output[1]);
    if (error == 0) return output[0];
    close(output[0]);
    program->pid = 0;
    errno = error;
    return -1;
}

/* GDAL warns of every column of dates, which become text as they should. */
static bool is_worth_passing_on(const char *message) {
    return starts_with(message, "Warning") && strstr(message, "does not natively support Date") == NULL;
}

bool program_finish(program *program, char *error, size_t error_size) {
    int status;
    bool succeeded = waitpid(program->pid, &status, 0) == program->pid && status == 0;
    program->pid = 0;
    if (fseek(program->messages, 0, SEEK_SET) != 0) succeeded = false;
    char message[300];
    for (size_t warnings = 0; fgets(message, sizeof message, program->messages) != NULL;) {
        message[strcspn(message, "\n")] = '\0';
        if (starts_with(message, "ERROR")) {
            snprintf(error, error_size, "%s failed: %s", program->name, message);
            return false;
        }
        if (is_worth_passing_on(message) && warnings++ < MOST_WARNINGS) note("%s: %s", program->name, message);
    }
    if (!succeeded) snprintf(error, error_size, "%s could not read it", program->name);
    return succeeded;
}

void program_release(program *program) {
    if (program->pid != 0) {
        kill(program->pid, SIGKILL);
        waitpid(program->pid, NULL, 0);
    }
    if (program->messages != NULL) fclose(program->messages);
    *program = (struct program){0};
}
