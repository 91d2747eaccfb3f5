-- The globals that Redis gives a script. `import` and `export` are ours: see store/scripts.py.
stds.redis = {
  read_globals = {
    'ARGV',
    'export',
    'import',
    cjson = {fields = {'decode', 'encode', 'null'}},
    cmsgpack = {fields = {'unpack'}},
    redis = {fields = {'call', 'pcall', 'sha1hex'}},
  },
}
std = 'lua51+redis'
-- Lua 5.1 has these, but Redis does not.
not_globals = {'debug', 'dofile', 'io', 'loadfile', 'module', 'os', 'package', 'print', 'require'}
max_line_length = 100
codes = true
