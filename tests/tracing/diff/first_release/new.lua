-- Every function has moved down, the run is twice as long, and parse does three times the work.

local function parse(n) for _ = 1, n do end end
local function render(n) for _ = 1, n do end end

local steps = {
  function(n) for _ = 1, n do end end,
  function(n) for _ = 1, n do end end,
}
local stop = os.clock() + 2
while os.clock() < stop do
  parse(6e5) render(4e5) steps[1](3e5) steps[2](1e5)
end
