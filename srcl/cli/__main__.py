from srcl.cli import main

main(prog_name="srcl")
