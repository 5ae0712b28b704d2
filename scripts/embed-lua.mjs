// Joins the Lua modules into the one script that the core sends to Redis, so that no file is read at run time.
import { readdirSync, readFileSync, writeFileSync } from 'node:fs';

const core = new URL('../packages/core/', import.meta.url);

const read = (file) =>
  readFileSync(new URL(`lua/${file}`, core), 'utf8')
    .split('\n')
    .map((line) => line.trim())
    .filter((line) => line !== '' && !line.startsWith('--'))
    .join('\n');

// Redis runs a script from the top on every call, so a module is only built when it is first required.
const modules = readdirSync(new URL('lua/', core))
  .filter((file) => file.endsWith('.lua') && file !== 'dispatch.lua')
  .sort()
  .map((file) => `if name == '${file.slice(0, -4)}' then\n${read(file)}\nend`);

const source = `local loaded, require = {}
local function build(name)
${modules.join('\n')}
end
function require(name)
local module = loaded[name] or build(name)
loaded[name] = module
return module
end
${read('dispatch.lua')}`;

writeFileSync(
  new URL('src/store/script.generated.ts', core),
  `export const SCRIPT_SOURCE: string = ${JSON.stringify(source)};\n`,
);
