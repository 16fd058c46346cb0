# The example for Linux. From another machine:
#     make CC=arm-linux-gnueabihf-gcc TARGET="-mcpu=cortex-a9 -mfpu=vfpv3 -mfloat-abi=hard"

CFLAGS ?= -O2 -Wall -Wextra
SOURCES := $(filter-out main_standalone.c,$(wildcard *.c))

accelc-board: $(SOURCES) $(wildcard *.h)
	$(CC) -std=c99 $(TARGET) $(CFLAGS) $(LDFLAGS) -o $@ $(SOURCES) -lm
