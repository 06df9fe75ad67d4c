describe("a sample", function()
  local count = 0
  before_each(function() count = count + 1 end)

  it("compares deeply", function() assert.are.same({ 1, { 2 } }, { 1, { 2 } }) end)
  it("catches errors", function() assert.has_error(function() error "raised" end, "raised") end)
  it("spies", function()
    local double = spy.new(function(n) return 2 * n end)
    double(count)
    assert.spy(double).was.called_with(3)
  end)
  it("fails", function() assert.are.equal("expected", "given") end)
  it("breaks", function() return count.field end)
  pending "is not written"

  insulate("with a C module", function()
    it("decodes", function() assert.are.equal("b", require "cjson".decode '{"a": "b"}'.a) end)
  end)
end)
