local check = require "check"

for _, mode in ipairs { "incremental", "generational" } do
  collectgarbage(mode)
  -- Each kind of allocation must drive the collector by itself.
  for name, allocate in pairs {
    table = function(i) return { i } end,
    closure = function(i) return function() return i end end,
    concatenation = function(i) return "text" .. i end,
    library = function(i) return ("x"):rep(50 + i % 2) end,
    coroutine = function() return coroutine.create(print) end,
    error = function(i) return pcall(math.floor, i > 0) end,
  } do
    collectgarbage()
    local peak = 0
    for i = 1, 200000 do
      allocate(i)
      if i % 1000 == 0 then peak = math.max(peak, collectgarbage "count") end
    end
    assert(peak < 6000, ("%s, %s: %.0f KB"):format(mode, name, peak))
  end

  -- Marking a long chain needs no recursion.
  local chain
  for i = 1, 300000 do chain = { next = chain, index = i } end
  collectgarbage()
  check.equal(chain.next.index, 299999)
end
