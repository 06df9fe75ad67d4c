local check = require "check"
local values = check.values
local create, resume, yield, status = coroutine.create, coroutine.resume, coroutine.yield, coroutine.status

local co = create(function(...) return "done", yield(yield(...)) end)
values(status(co), type(co))("suspended", "thread")
values(resume(co, 1, nil))(true, 1, nil)
values(resume(co))(true)
values(resume(co, "last"))(true, "done", "last")
values(status(co), resume(co))("dead", false, "cannot resume dead coroutine")

local main, is_main = coroutine.running()
values(is_main, coroutine.isyieldable(), status(main))(true, false, "running")
local outer
outer = create(function()
  values(coroutine.running())(outer, false)
  values(coroutine.isyieldable(), resume(outer))(true, false, "cannot resume non-suspended coroutine")
  return coroutine.wrap(function() return status(outer), status(main) end)()
end)
values(resume(outer))(true, "normal", "normal")

local problem = {}
co = create(error)
values(resume(co, problem))(false, problem)
values(status(co), pcall(coroutine.wrap(error), problem))("dead", false, problem)
values(coroutine.wrap(yield)(1, 2))(1, 2)

check.fails("local f = coroutine.wrap(function() end) f() f()", "cannot resume dead coroutine")
check.fails("coroutine.wrap(function() error('oops') end)()", "source:1: source:1: oops")
check.raises("attempt to yield from outside a coroutine", yield)
check.raises("function expected", create, {})
check.raises("thread expected", resume, print)
