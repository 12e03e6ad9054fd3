/*
 * Where a wasm box has its parts, none of which the module is given. The box's command is
 *
 *   LAUNCHER_PATH FOLDER... -- MODULE NAME [ARGUMENT]...
 *
 * and the module gets those folders, its name and arguments, and the launcher's variables.
 */
#pragma once

#define WASM_PATH "/.motte/wasm"
#define LAUNCHER_PATH WASM_PATH "/motte-wasm"
#define RUNTIME_PATH WASM_PATH "/runtime"
#define WASMER_PATH RUNTIME_PATH "/bin/wasmer"
#define READ_ONLY_PATH RUNTIME_PATH "/motte-wasm.so"
#define WASMER_HOME WASM_PATH "/home" /* empty at the start, so wasmer finds no settings */
#define COMPILED_PATH WASM_PATH "/compiled"

/* The same, in the state folder. The number is the version of what is kept there. */
#define COMPILED_STORE "wasm/1"
