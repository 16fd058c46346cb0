/* The example for Linux. It exits as accelc does: 0 done, 1 a check failed, 2 bad input or usage. */
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "example.h"
#include "linux_platform.h"

enum { DONE, CHECK_FAILED, BAD_INPUT };

static int exit_status(accelc_result result) {
    if (result == ACCELC_OK) return DONE;
    return result == ACCELC_FAULT || result == ACCELC_TIMEOUT ? CHECK_FAILED : BAD_INPUT;
}

static int run(const accelc_platform *platform, const char *folder, char **pictures) {
    accelc_model model;
    accelc_result result = example_open(&model, platform, folder);
    while (result == ACCELC_OK && *pictures) result = example_run_picture(&model, *pictures++);
    accelc_close(&model);
    return exit_status(result);
}

int main(int count, char **arguments) {
    const int testing = count == 3 && !strcmp(arguments[1], "selftest");
    if (!testing && (count < 4 || strcmp(arguments[1], "run"))) {
        fputs("usage: accelc-board selftest BUILD\n       accelc-board run BUILD PICTURE.bmp...\n", stderr);
        return BAD_INPUT;
    }
    accelc_linux system;
    accelc_platform platform;
    const char *problem = accelc_linux_open(&system, &platform);
    int status = BAD_INPUT;
    if (problem)
        fprintf(stderr, "error: %s (%s)\n", problem, strerror(errno));
    else if (testing)
        status = example_self_test(&platform, arguments[2]) == ACCELC_OK ? DONE : CHECK_FAILED;
    else
        status = run(&platform, arguments[2], arguments + 3);
    accelc_linux_close(&system);
    return status;
}
