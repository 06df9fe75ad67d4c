local check = require "check"
local raises = check.raises

local function forever() return 1 + forever() end
for _ = 1, 2 do raises("stack overflow", forever) end
raises("stack overflow", coroutine.wrap(forever))
check.contains(select(2, xpcall(forever, debug.traceback)), "stack traceback:")
check.equal(xpcall(forever, forever), false)
check.equal(xpcall(error, error), false)

raises("stack overflow", function() return setmetatable({}, { __index = function(t, k) return t[k] end }).key end)
raises("stack overflow", tostring, setmetatable({}, { __tostring = function(self) return tostring(self) .. "" end }))
local function substitute() return (("x"):gsub(".", substitute)) end
raises("stack overflow", substitute)
local function sort() table.sort({ 1, 2 }, sort) end
raises("stack overflow", sort)
local function nest() coroutine.wrap(nest)() end
raises("stack overflow", nest)
local function grow(...) return grow(1, table.unpack({}, 1, 100000 + select("#", ...))) end
check.equal(pcall(grow), false)
raises("pattern too complex", string.match, ("a"):rep(300000), ("a?"):rep(300000))

local function count(n) if n == 0 then return 0 end return 1 + count(n - 1) end
check.equal(count(150000), 150000)
local function loop(n) if n == 0 then return "done" end return loop(n - 1) end
check.equal(loop(3000000), "done")

local levels = 0
local function protect() levels = levels + 1 assert(pcall(protect)) end
for _ = 1, 300 do
  levels = 0
  raises("stack overflow", protect)
  assert(levels > 150 and levels < 250, levels)
end
check.values(xpcall(protect, protect))(false, "error in error handling")
package.preload.cycle = function() return (require "cycle") end
raises("stack overflow", require, "cycle")
