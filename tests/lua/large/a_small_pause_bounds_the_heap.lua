-- With a small pause, incremental mode keeps its bound, and still finds old garbage.

local kept = {}
for i = 1, 50000 do kept[i] = { i } end

math.randomseed(20)
for _, pause in ipairs { 100, 105, 120, 150, 190 } do
  collectgarbage("incremental", pause, 500)
  local is_finalized = false
  local old = setmetatable({}, { __gc = function() is_finalized = true end })
  collectgarbage()
  local live, peak = collectgarbage("count"), 0
  old = nil
  for i = 1, 500000 do
    local garbage = { i }
    if i % 50 == 0 then
      local index = math.random(#kept)
      assert(kept[index][1] == index)
      kept[index], peak = { index }, math.max(peak, collectgarbage("count"))
    end
  end
  assert(is_finalized, pause)
  assert(peak < live * (pause + 25) / 100, pause)
end
