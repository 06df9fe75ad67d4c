local c = require "exercise"

c.collector()
c.finalizable(1)
collectgarbage()
c.other_state [[
  kept = finalizable(2)
  warn("from ", "Lua")
  return ("x"):rep(3), coroutine.wrap(require "exercise".countdown)(4), select("#", pcall(error))
]]
c.other_state "error('failed', 0)"
c.bare_state [[
  local text = table.concat { utf8.char(65), ("b"):upper(), math.floor(1.5), type(os.time()), io.type(io.stdout) }
  return coroutine.yield(text), debug.getinfo(1).what, require "string" == string
]]
c.panic(true)
c.miscellany()
print "done"
Kept = c.finalizable(3)
