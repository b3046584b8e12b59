name: gradfix
description: Find autograd mistakes in PyTorch code, or open a pull request that repairs them.
branding:
  icon: scissors
  color: orange

inputs:
  args:
    description: The command and its arguments. Quotes group words; nothing is expanded.
    default: check --output-format github
  token:
    description: The token for `pr`. The other commands need none.
    default: ""
  working-directory:
    description: The folder to run in.
    default: .
  fail-on-findings:
    description: Whether findings fail the step. A wrong call or a failure always does.
    default: "true"
  python-version:
    description: The Python that runs gradfix, 3.11 or newer. It must know the code's syntax.
    default: "3.13"

outputs:
  exit-code:
    description: 0 if there is nothing to do, 1 if there is, 2 for a wrong call or a failure.
    value: ${{ steps.run.outputs.exit-code }}

runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@v6
      with:
        python-version: ${{ inputs.python-version }}
        update-environment: false

    # The job keeps its own Python, so these steps must say where this one has its library: on a
    # self-hosted runner it may lie elsewhere than where it was built.
    # -I keeps the checked repository off Python's path, so that none of its modules is run.
    - id: install
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
      run: |
        library="$(dirname "$(dirname "$PYTHON")")/lib"
        export LD_LIBRARY_PATH="$library${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
        echo "library=$library" >> "$GITHUB_OUTPUT"
        venv="$RUNNER_TEMP/gradfix"
        "$PYTHON" -I -m venv "$venv"
        python="$venv/bin/python"
        [ -e "$python" ] || python="$venv/Scripts/python.exe"
        "$python" -I -m pip install --quiet --disable-pip-version-check "$GITHUB_ACTION_PATH"
        echo "python=$python" >> "$GITHUB_OUTPUT"

    - id: run
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        PYTHON: ${{ steps.install.outputs.python }}
        LIBRARY: ${{ steps.install.outputs.library }}
        ARGS: ${{ inputs.args }}
        TOKEN: ${{ inputs.token }}
        FAIL_ON_FINDINGS: ${{ inputs.fail-on-findings }}
      run: |
        # Under this name, the token goes to this GitHub server only, whatever the targets are.
        if [ -n "$TOKEN" ]; then export GH_TOKEN="$TOKEN"; fi
        if [ -n "$LIBRARY" ]; then
          export LD_LIBRARY_PATH="$LIBRARY${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
        fi
        status=0
        "$PYTHON" -I -c '
        import os, shlex, sys
        try:
            sys.argv[1:] = shlex.split(os.environ["ARGS"])
            from gradfix._cli import main
        except Exception as error:
            print(f"error: cannot start gradfix with these args: {error}", file=sys.stderr)
            sys.exit(2)
        main()
        ' || status=$?
        echo "exit-code=$status" >> "$GITHUB_OUTPUT"
        if [ "$status" = 1 ] && [ "$FAIL_ON_FINDINGS" = false ]; then exit 0; fi
        exit "$status"
