// A Lua state behind wasmoon's raw C API, which costs far less for each call than its conversions of values.
import { readdirSync, readFileSync } from 'node:fs';
import { Module } from 'node:module';
import { basename, join } from 'node:path';
import type * as Wasmoon from 'wasmoon';
import { decodeReply, encodeWords } from './wire.js';

// The same folder from src/server and from dist/server.
const LUA_FOLDER = join(__dirname, '../../src/server/lua');

type Emscripten = Wasmoon.LuaWasm['module'] & {
  _lua_pushvalue(state: number, index: number): void;
  _lua_pushlstring(state: number, pointer: number, length: number): number;
  _lua_pcallk(state: number, args: number, results: number, handler: 0, context: 0, continuation: 0): number;
  _lua_tolstring(state: number, index: number, lengthPointer: number): number;
  _lua_settop(state: number, index: number): void;
};

/** Answers Lua's `host(name, ...)`. It must not throw. */
export type Host = (name: string, args: string[]) => string;

/** Calls the function that lua/main.lua returns. */
export type Interpreter = (words: readonly string[]) => unknown;

export async function startInterpreter(host: Host): Promise<Interpreter> {
  // wasmoon uses import(), which jest's loader refuses, so Node's own loader gets it.
  const { LuaWasm } = new Module(__filename).require(require.resolve('wasmoon')) as typeof Wasmoon;
  const lua = await LuaWasm.initialize();
  const wasm = lua.module as Emscripten;
  const state = lua.luaL_newstate();
  const lengthPointer = wasm._malloc(4);
  let scratch = 0;
  let scratchSize = 0;

  function push(bytes: Buffer): void {
    if (bytes.length >= scratchSize) {
      scratchSize = 2 * bytes.length + 1;
      scratch = wasm._realloc(scratch, scratchSize);
    }
    wasm.HEAPU8.set(bytes, scratch);
    wasm._lua_pushlstring(state, scratch, bytes.length);
  }

  /** A view of Lua's memory, good until Lua runs again. */
  function read(index: number): Buffer {
    const pointer = wasm._lua_tolstring(state, index, lengthPointer);
    return Buffer.from(wasm.HEAPU8.buffer, pointer, wasm.HEAPU32[lengthPointer / 4]);
  }

  function check(status: number): void {
    if (status !== 0) throw new Error(`The simulated server failed: ${read(-1).toString()}`);
  }

  function answer(): number {
    const [name = '', ...args] = decodeReply(read(1)) as string[];
    push(Buffer.from(host(name, args)));
    return 1;
  }

  lua.luaL_openlibs(state);
  lua.lua_getglobal(state, 'package');
  lua.lua_getfield(state, -1, 'preload');
  for (const file of readdirSync(LUA_FOLDER)) {
    const source = readFileSync(join(LUA_FOLDER, file), 'utf8');
    check(lua.luaL_loadbufferx(state, source, Buffer.byteLength(source), `@${file}`, 't'));
    lua.lua_setfield(state, -2, basename(file, '.lua'));
  }
  lua.lua_settop(state, 0);
  lua.lua_pushcclosure(state, wasm.addFunction(answer, 'ii'), 0);
  lua.lua_setglobal(state, 'call_host');
  check(lua.luaL_loadstring(state, "return require('main')"));
  check(wasm._lua_pcallk(state, 0, 1, 0, 0, 0));

  return (words) => {
    wasm._lua_settop(state, 1);
    wasm._lua_pushvalue(state, 1);
    push(encodeWords(words));
    check(wasm._lua_pcallk(state, 1, 1, 0, 0, 0));
    return decodeReply(read(-1));
  };
}
