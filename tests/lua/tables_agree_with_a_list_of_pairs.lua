-- Seeded stores and removals, with keys of every kind, checked against a plain list of pairs. It
-- takes tables through growth, shrinking, collisions and collections.

local keys = { true, false, 0, -1, 0.5, math.maxinteger, print, ("long"):rep(20) }
for i = 1, 40 do keys[#keys + 1] = i end
for i = 1, 12 do
  table.move({ "key" .. i, i * 1021, {} }, 1, 3, #keys + 1, keys)
end

for seed = 1, 8 do
  math.randomseed(seed)
  local subject, model = {}, {}
  for step = 1, 600 do
    -- Phases of mostly storing alternate with phases of mostly removing.
    local index = math.random(#keys)
    local value = math.random(10) > (step // 150 % 2 == 0 and 2 or 8) and step or false
    subject[keys[index]], model[index] = value or nil, value
    if step % 50 == 0 then
      collectgarbage("step")
      local count = 0
      for position, key in ipairs(keys) do
        assert(subject[key] == (model[position] or nil))
        if model[position] then count = count + 1 end
      end
      for key, stored in pairs(subject) do
        assert(subject[key] == stored)
        count = count - 1
      end
      assert(count == 0)
      local border = #subject
      assert((border == 0 or subject[border] ~= nil) and (border == math.maxinteger or subject[border + 1] == nil))
    end
  end
end
