-- Making closures, sharing upvalues, and calling through them.

local function counter()
  local count = 0
  return function(step) count = count + step end, function() return count end
end

local function compose(f, g)
  return function(x) return f(g(x)) end
end

local function range(limit)
  local i = 0
  return function()
    i = i + 1
    if i <= limit then return i end
  end
end

local sum = 0
for round = 1, 400000 do
  local add, total = counter()
  local scale = compose(function(x) return x + round end, function(x) return x * 2 end)
  for i in range(4) do add(scale(i)) end
  sum = (sum + total()) % 1000003
end
print(sum)
