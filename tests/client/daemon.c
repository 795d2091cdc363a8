#include "client/daemon.h"

#include <fcntl.h>
#include <ftw.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

static const char *messages_of(const test_daemon *daemon) {
    static char text[1 << 16];
    char path[128];
    snprintf(path, sizeof path, "%s/messages", daemon->folder);
    FILE *file = fopen(path, "re");
    text[file != NULL ? fread(text, 1, sizeof text - 1, file) : 0] = '\0';
    if (file != NULL) fclose(file);
    return text;
}

void daemon_spawn(test_daemon *daemon, const char *const *options) {
    if (daemon->folder[0] == '\0') {
        *daemon = (test_daemon){.folder = "/tmp/znear-test-XXXXXX", .address = "127.0.0.1:0"};
        assert_non_null(mkdtemp(daemon->folder));
    }
    const char *arguments[32] = {ZNEARD, "--listen", daemon->address};
    for (size_t i = 0; options[i] != NULL; i++) arguments[3 + i] = options[i];
    char path[128];
    snprintf(path, sizeof path, "%s/messages", daemon->folder);
    int messages = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    daemon->process = fork();
    if (daemon->process == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        if (chdir(daemon->folder) == 0 && dup2(messages, STDERR_FILENO) >= 0) execv(ZNEARD, (char *const *)arguments);
        _exit(127);
    }
    close(messages);
}

void daemon_await(test_daemon *daemon) {
    const char *said;
    for (int waited = 0; (said = strstr(messages_of(daemon), "listening on ")) == NULL || strchr(said, '\n') == NULL;
         waited++) {
        expect(waited < 30000 && waitpid(daemon->process, NULL, WNOHANG) == 0, "zneard did not start: %s",
               messages_of(daemon));
        usleep(1000);
    }
    assert_int_equal(sscanf(said, "listening on %31s", daemon->address), 1);
}

static int signal_and_wait(const test_daemon *daemon, int signal) {
    int status;
    assert_int_equal(kill(daemon->process, signal), 0);
    assert_int_equal(waitpid(daemon->process, &status, 0), daemon->process);
    return status;
}

void daemon_freeze(const test_daemon *daemon) {
    assert_int_equal(kill(daemon->process, SIGSTOP), 0);
    assert_int_equal(waitpid(daemon->process, NULL, WUNTRACED), daemon->process);
}

void daemon_kill(test_daemon *daemon) {
    int status = signal_and_wait(daemon, SIGKILL);
    expect(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL, "zneard had ended by itself: %s", messages_of(daemon));
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk) {
    (void)status;
    (void)type;
    (void)walk;
    return remove(path);
}

void daemon_finish(test_daemon *daemon) {
    test_daemon ended = *daemon;
    *daemon = (test_daemon){0};
    expect(signal_and_wait(&ended, SIGTERM) == 0, "zneard did not stop cleanly: %s", messages_of(&ended));
    assert_int_equal(nftw(ended.folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS), 0);
}

znear_client *daemon_connect(const test_daemon *daemon) {
    znear_client *client;
    assert_ok_client(znear_client_connect(daemon->address, &(znear_client_options){.timeout_ms = 20000}, &client));
    return client;
}
