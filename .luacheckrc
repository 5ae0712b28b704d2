std = 'lua51'
read_globals = { 'redis', 'KEYS', 'ARGV', 'cjson' }
max_line_length = 120

files['packages/simulator/src/server/lua'] = { std = 'lua54', new_read_globals = { 'call_host' } }
