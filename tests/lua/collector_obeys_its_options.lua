local check = require "check"
local values = check.values

collectgarbage "incremental"
values(collectgarbage "generational", collectgarbage "incremental")("incremental", "generational")
values(collectgarbage "stop", collectgarbage "isrunning", collectgarbage "restart", collectgarbage "isrunning")(0, false, 0, true)
collectgarbage("setpause", 160)
collectgarbage("setstepmul", 400)
values(collectgarbage("setpause", 200), collectgarbage("setstepmul", 100))(160, 400)
check.raises("invalid option 'sweep'", collectgarbage, "sweep")

values(collectgarbage())(0)
local before = collectgarbage "count"
local box = {}
local function fill() box.text = ("x"):rep(1 << 20) end
fill()
assert(collectgarbage "count" > before + 1000)
box.text = nil
collectgarbage()
assert(collectgarbage "count" < before + 100)

local steps = 0
repeat steps = steps + 1 until collectgarbage "step" or steps == 100000
assert(steps < 100000, "steps never finish a cycle")
