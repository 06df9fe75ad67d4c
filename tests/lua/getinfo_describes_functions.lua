local check = require "check"
local values = check.values

local sample = load("local up\nreturn function(a, b, ...)\n\n  up = a\n  return b\nend", "@sample.lua")()
local info = debug.getinfo(sample, "SuLfl")
values(info.source, info.short_src, info.what, info.linedefined, info.lastlinedefined)("@sample.lua", "sample.lua", "Lua", 2, 6)
values(info.nups, info.nparams, info.isvararg, info.func, info.currentline)(1, 2, true, sample, -1)
values(table.unpack(info.activelines, 3, 6))(nil, true, true, true)
info = debug.getinfo(print)
values(info.what, info.short_src, info.linedefined, debug.getinfo(1, "S").what, debug.getinfo(100))("C", "[C]", -1, "main", nil)

local function named()
  local own = debug.getinfo(1, "nt")
  return own.namewhat .. " " .. tostring(own.name) .. (own.istailcall and " tail" or "")
end
local holder = setmetatable({ key = named }, { __add = named, __index = named })
global_name = named
values(named(), global_name(), holder.key(), holder:key())("local named", "global global_name", "field key", "method key")
values(holder + 1, holder.absent, (function() return (named()) end)())("metamethod add", "metamethod index", "upvalue named")
values((function() return named() end)(), pcall(named))(" nil tail", true, " nil")
for name in named do
  values(name)("for iterator for iterator")
  break
end

local co = coroutine.create(load("\ncoroutine.yield()"))
coroutine.resume(co)
values(debug.getinfo(co, 0, "f").func, debug.getinfo(co, 1, "l").currentline, debug.getinfo(co, 2))(coroutine.yield, 2, nil)
check.raises("invalid option", debug.getinfo, 1, "X")
