-- A VM with every kind of frame that the reader knows. It ends in a loop that LuaJIT compiles.
local Shape = {}
Shape.__index = Shape
package.loaded.shapes = { Shape = Shape }

function Shape:grow(size) return self.step(size) % 1000 end

local function spin(shape)
  local size = 0
  for _ = 1, 1e5 do size = shape:grow(size) end
  print "ready" io.stdout:flush()
  while true do size = shape:grow(size) end
end

local function wait(...) coroutine.yield(...) end
local function forward(...) return wait(...) end
sleeper, unstarted = coroutine.create(function() forward(1, 2) end), coroutine.create(wait)
coroutine.resume(sleeper)

local lazy = setmetatable({}, { __index = function()
  coroutine.wrap(spin)(setmetatable({ step = function(size) return size + 1 end }, Shape))
end })
pcall(table.sort, { 1, 2 }, function() return lazy.field end)
