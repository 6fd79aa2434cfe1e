# shellcheck shell=bash
# Sourced by the scripts that run Windows programs. It makes the Wine prefix in WINEPREFIX, if that is not there.
export WINEDEBUG=-all WINEDLLOVERRIDES='mscoree,mshtml,winemenubuilder.exe,wmic.exe,powershell.exe='
system=$WINEPREFIX/drive_c/windows/system32
if [ ! -f "$WINEPREFIX/complete" ]; then
  unshare --net sh -c 'wine wineboot --init; wineserver --wait'
  # Wine's own versions of these never answer, and Hermes lists processes with them.
  find "$WINEPREFIX/drive_c/windows" \( -name wmic.exe -o -name powershell.exe \) -delete
  # Wine 8 lacks the library from which Rust takes random numbers.
  [ -f "$system/bcryptprimitives.dll" ] || x86_64-w64-mingw32-gcc -shared -o "$system/bcryptprimitives.dll" -x c - -ladvapi32 <<'C'
#include <windows.h>
BOOLEAN NTAPI SystemFunction036(PVOID buffer, ULONG size);
__declspec(dllexport) BOOL WINAPI ProcessPrng(PBYTE buffer, SIZE_T size) { return SystemFunction036(buffer, size); }
C
  touch "$WINEPREFIX/complete"
fi
