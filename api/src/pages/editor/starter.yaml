name: my-workflow
tasks:
  first:
    run: echo hello
  second:
    needs: first
    run: echo world
