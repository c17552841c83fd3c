COMMANDS = ()
def run_command(a): pass
