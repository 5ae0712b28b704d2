-- Compiles and runs scripts, with the globals and the error messages that Redis gives them.
local commands, numbers, wire = require('commands'), require('numbers'), require('wire')
local globals = require('lua51')

local run_command, type = commands.run, type

local chunks, db = {}, nil

local function try(...)
  local words, count = { ... }, select('#', ...)
  if count == 0 then
    return { err = 'ERR Please specify at least one argument for this redis lib call' }
  end
  for index = 1, count do
    local kind = type(words[index])
    if kind == 'number' then
      words[index] = numbers.argument(words[index])
    elseif kind ~= 'string' then
      return { err = 'ERR Lua redis lib command arguments must be strings or integers' }
    end
  end
  local reply = run_command(db, words, true)
  if type(reply) == 'number' then
    return numbers.normal(reply)
  end
  -- Error replies are shared, and a script may write to the one that it gets.
  return type(reply) == 'table' and reply.err and { err = reply.err } or reply
end

local function call(...)
  local reply = try(...)
  if type(reply) == 'table' and reply.err then
    error(reply)
  end
  return reply
end

local function sha1hex(text)
  return wire.ask_host('sha1', globals.tostring(text))
end

local function unwrap_error(ok, ...)
  if not ok and type((...)) == 'table' and type((...).err) == 'string' then
    return false, (...).err
  end
  return ok, ...
end

globals.redis = { call = call, pcall = try, sha1hex = sha1hex }
globals.cjson = require('json')

function globals.pcall(...)
  return unwrap_error(pcall(...))
end

setmetatable(globals, {
  __index = function(_, name)
    error("Script attempted to access nonexistent global variable '" .. name .. "'", 2)
  end,
  __newindex = function()
    error('Attempt to modify a readonly table', 2)
  end,
})

-- Returns the message, and the script's line that was running.
local function describe(failure)
  local level, frame = 1
  repeat
    level = level + 1
    frame = debug.getinfo(level, 'Sl')
  until not frame or frame.source == '@user_script'
  local message = type(failure) == 'table' and failure.err or 'ERR ' .. tostring(failure)
  return { message = message, line = frame and frame.currentline or 1 }
end

local script = {}

function script.compile(sha, source)
  local chunk, problem = load(source, '@user_script', 't', globals)
  chunks[sha] = chunk
  return problem and { err = 'ERR Error compiling script (new function): ' .. problem }
end

function script.run(keyspace, sha, keys, args)
  db = keyspace
  rawset(globals, 'KEYS', keys)
  rawset(globals, 'ARGV', args)
  local ok, result = xpcall(chunks[sha], describe)
  db = nil
  if ok then
    return result
  end
  return { err = string.format('%s script: %s, on @user_script:%d.', result.message, sha, result.line) }
end

return script
