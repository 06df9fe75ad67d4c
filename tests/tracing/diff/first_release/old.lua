local function parse(n) for _ = 1, n do end end
local function render(n) for _ = 1, n do end end
local steps = {
  function(n) for _ = 1, n do end end,
  function(n) for _ = 1, n do end end,
}
local stop = os.clock() + 1
while os.clock() < stop do
  parse(2e5) render(4e5) steps[1](3e5) steps[2](1e5)
end
