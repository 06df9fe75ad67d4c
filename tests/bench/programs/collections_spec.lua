-- A busted suite of 1,000 tests over Penlight's collections, with deep comparisons and spies.

local List, Set, stringx = require "pl.List", require "pl.Set", require "pl.stringx"

for size = 1, 200 do
  describe("a list of " .. size, function()
    local list
    before_each(function() list = List.range(1, size) end)

    it("is unchanged by reversing twice", function()
      assert.are.same(list, list:clone():reverse():reverse())
    end)

    it("maps every item", function()
      assert.are.equal(size * (size + 1), list:map(function(n) return 2 * n end):reduce("+"))
    end)

    it("survives joining and splitting", function()
      assert.are.same(list:map(tostring), stringx.split(list:join(","), ","))
    end)

    it("makes a set", function()
      assert.is_true(Set(list)[size])
      assert.has_error(function() list:remove("first") end)
    end)

    it("visits its items", function()
      local visit = spy.new(function() end)
      list:slice(1, 3):foreach(function(n) visit(n) end)
      assert.spy(visit).was.called_with(1)
    end)
  end)
end
