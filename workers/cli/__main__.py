from perdure.workers.cli import main

main()
