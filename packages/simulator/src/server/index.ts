export { Server } from './server.js';
export { loadLua, type LuaVm } from './vm.js';
