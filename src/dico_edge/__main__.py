from dico_edge.cli import main

main()
