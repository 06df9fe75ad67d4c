local check = require "check"
local values, log = check.values, check.log()

local function started(body)
  local co = coroutine.create(body)
  coroutine.resume(co)
  return co
end
local function resource(name)
  return setmetatable({}, { __close = function(_, problem) log(name .. ":" .. tostring(problem)) end })
end

local co = started(function()
  local a <close> = resource "a"
  pcall(function() local b <close> = resource "b" coroutine.yield() end)
end)
values(coroutine.close(co), coroutine.status(co), log())(true, "dead", "b:nil a:nil")
values(coroutine.close(co), coroutine.close(coroutine.create(print)))(true, true)

-- An error leaves a coroutine's variables open until it is closed; `wrap` closes at once.
local function failing() local a <close> = resource "a" error("oops", 0) end
co = started(failing)
values(log(), coroutine.close(co))("", false, "oops")
values(log(), coroutine.close(co))("a:oops", true)
pcall(coroutine.wrap(failing))
values(log())("a:oops")

co = started(function()
  local a <close> = setmetatable({}, { __close = function() error("closing", 0) end })
  coroutine.yield()
end)
values(coroutine.close(co))(false, "closing")
check.raises("cannot close a running coroutine", coroutine.close, coroutine.running())
