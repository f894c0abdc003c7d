local parked = Map.new(map, Map._str)
local taken_out = ""

core.register_init(function()
  os.remove(open)
  if os.remove(shut) then core.set_map(map, key, "yes") end
  local file = io.open(out) -- each thread may have its own copy of this script, and any may have to give up
  if file then
    taken_out = file:read("a")
    file:close()
  end
end)

-- Traffic must not depend on lbctl being alive, so parking ends by itself.
local function give_up()
  for backend_name, name in taken_out:gmatch("([^/%s]+)/(%S+)") do
    local backend = core.backends[backend_name]
    local server = backend and backend.servers[name]
    if server then server:set_maint() end
  end
  core.del_map(map, key)
end

local longest, deadline = 3, nil
core.register_action("lbctl_park", {"http-req", "tcp-req"}, function()
  deadline = deadline or core.now().sec + longest
  while parked:lookup(key) do
    if core.now().sec >= deadline then give_up() else core.msleep(2) end
  end
end)
