-- Calls every builtin that can be reached, hidden ones included, with random values.
local meddle = require "meddle"
local process = require "process"

-- These end the program, wait, or start others.
local SKIPPED = {}
for _, func in ipairs {
  os.exit, os.execute, io.popen, debug.debug, process.receive, process.sleep, process.join,
  process.kill, process.spawn, process.spawn_link,
} do SKIPPED[func] = true end

local builtins, seen = {}, {}
local function gather(value, path)
  local kind = type(value)
  if kind ~= "table" and kind ~= "function" and kind ~= "userdata" or seen[value] then return end
  seen[value] = true
  gather(debug.getmetatable(value), path .. " metatable")
  if kind == "table" then
    for key, field in next, value do gather(field, path .. "." .. tostring(key)) end
  elseif kind == "function" and debug.getinfo(value, "S").what == "C" and not SKIPPED[value] then
    builtins[#builtins + 1] = { path = path, func = value }
    for number = 1, 3 do gather(select(2, debug.getupvalue(value, number)), path .. number) end
  end
end

local function gather_callers(path)
  for level = 2, 10 do
    local call = debug.getinfo(level, "f")
    if not call then return end
    gather(call.func, path .. level)
    for number = 1, 10 do gather(select(2, debug.getlocal(level, number)), path .. level .. number) end
  end
end

gather(debug.getregistry(), "registry")
gather(getmetatable(""), "strings")
gather({ (ipairs {}), (utf8.codes ""), (utf8.codes("", true)), (""):gmatch(""), (io.tmpfile():lines()), coroutine.wrap(type) }, "iterators")
gather_callers("main")
gather(process.join(process.spawn(function()
  return { debug.getinfo(2, "f").func, select(2, debug.getlocal(2, 1)) }
end)) and select(2, process.join(2)), "spawned")
table.sort(builtins, function(a, b) return a.path < b.path end)
assert(#builtins > 160, #builtins)

io.input(io.tmpfile())
local strings = getmetatable("")
math.randomseed(54)
for _, builtin in ipairs(builtins) do
  for _ = 1, 12 do
    -- With no Lua function on its stack, the builtin cannot reach this script's variables.
    coroutine.resume(coroutine.create(function(...) return builtin.func(...) end), meddle.values())
    debug.setmetatable("", strings)
  end
end
