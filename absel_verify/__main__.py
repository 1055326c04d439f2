from absel_verify.cli import main

main()
