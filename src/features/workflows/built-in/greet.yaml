description: Build a tiny Python program in three commits, test first
params:
  NAME: { type: string, default: Ada, description: Whom the program greets by default }
steps:
  scaffold:
    inputs: { NAME: params.NAME }
    commits: true
    prompt: |
      Scaffold a greeting program at the top of the repo, with Python's standard library only:

      - greet.py, with a function `greet(name)` that raises NotImplementedError for now.
      - test_greet.py, with unittest cases that expect "Hello, <name>!" for the input NAME and for one other name.

      The tests are meant to fail at this point. Touch no other file.

  implement:
    needs: [scaffold]
    inputs: { NAME: params.NAME }
    commits: true
    prompt: |
      Implement `greet(name)` in greet.py so that test_greet.py passes as it is. Run as a script, greet.py should greet
      its first argument, or the input NAME if it has none.

      Check it with `python3 -B -m unittest test_greet` (-B keeps __pycache__ out of the commit). If Python is
      missing, say so in your summary. Touch no other file.

  describe:
    needs: [implement]
    commits: true
    prompt: |
      Write PR-DESCRIPTION.md at the top of the repo, for a reviewer who has not seen greet.py and test_greet.py:
      a title, what the change does, how to try it and how it was tested. Read both files first, and claim only
      what is true of them. Keep it under 25 lines, and touch no other file.
