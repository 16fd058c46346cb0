/* What main_standalone.c uses of AMD's standalone BSP and of FatFs, with the signatures of their headers.
 * The tests copy this file under each header's name. */
#ifndef BSP_H
#define BSP_H

#include <stdint.h>

typedef uint32_t u32;
typedef intptr_t INTPTR;
typedef uintptr_t UINTPTR;

u32 Xil_In32(UINTPTR Addr);
void Xil_Out32(UINTPTR Addr, u32 Value);
void Xil_DCacheFlushRange(INTPTR adr, u32 len);
void Xil_DCacheInvalidateRange(INTPTR adr, u32 len);
#define usleep bsp_usleep
void bsp_usleep(unsigned long useconds);

typedef unsigned int UINT;
typedef unsigned char BYTE;
typedef enum { FR_OK, FR_DISK_ERR } FRESULT;
typedef struct { int unused; } FATFS;
typedef struct { void *stream; u32 size; } FIL;
typedef struct { void *listing; unsigned next; } DIR;
typedef struct { char fname[256]; } FILINFO;
#define FA_READ 0x01
#define f_size(fp) ((fp)->size)

FRESULT f_mount(FATFS *fs, const char *path, BYTE opt);
FRESULT f_open(FIL *fp, const char *path, BYTE mode);
FRESULT f_read(FIL *fp, void *buff, UINT btr, UINT *br);
FRESULT f_close(FIL *fp);
FRESULT f_opendir(DIR *dp, const char *path);
FRESULT f_readdir(DIR *dp, FILINFO *fno);
FRESULT f_closedir(DIR *dp);

#endif
