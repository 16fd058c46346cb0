/* The example program's work, for main_standalone.c and main_linux.c. Each function prints what it finds. */
#ifndef ACCELC_EXAMPLE_H
#define ACCELC_EXAMPLE_H

#include "accelc.h"

accelc_result example_self_test(const accelc_platform *platform, const char *folder);
accelc_result example_open(accelc_model *model, const accelc_platform *platform, const char *folder);
/* From a BMP file to its boxes or its class. */
accelc_result example_run_picture(accelc_model *model, const char *path);

#endif
