"""Seeded workflows. Nothing here knows what either side should make of them.

A workflow's name is its seed, so that a change to one kind leaves all others as they were.
"""

from collections.abc import Callable
from random import Random

from model import CodeOf, Parameter, Task, Workflow

WORDS = ["north", "eu-1", "订单", "010", "1.50", "a_b", "/data/in", "a,b", "100%", "true", "é@x:y"]
TEXTS = [*WORDS, "a b", "k=v", "", "{{ x }}", "{% y", "null", "[1, 2]", "-n", "zz*", "1e3"]
# Pasted into a script, one of these may end a quote, or be read as code.
CODE = ["it's", 'say "hi"', "$HOME", "$(echo run)", "`echo run`", r"a\tb", r"c:\\d", "a;echo b"]
CODE += ["a  b", " pad ", "#x", "two\nlines", "a&&true", "~", "{a,b}", "'quoted'", "(x)"]

BASH = [
    "printf '<%s>' ${v}",
    "printf '<%s>' \"${v}\"",
    "printf '<%s>' '${v}'",
    "printf '<%s>' a${v}b \"c ${v} d\" 'e ${v} f'",
    "printf '<%s>' $'\\t${v}'",
    "x=${v}\nprintf '<%s>' \"$x\"",
    'x="${v}"; printf \'<%s>\' "$x" "${#x}"',
    "printf '<%s>' \"$(printf '%s' '${v}')\" \"`printf '%s' ${v}`\"",
    'cat <<END\nit\'s ${v} "${v}"\nEND',
    "cat <<'END'\n$HOME ${v}\nEND",
    'cat <<< "${v}" # it\'s ${v}',
    'for word in ${v}; do echo "<$word>"; done',
    'if [ "${v}" = north ]; then echo same; else echo other; fi',
    'case "${v}" in n*) echo n ;; "") echo none ;; *) echo other ;; esac',
    "echo x | awk '{print $1 \"${v}\"}'",
    "v=own; printf '<%s>' $v \"${v}\"",
    "printf '<%s>' \"\\${v}\"",
    "f() { printf '<%s>' \"$1\" \"${v}\"; }\r\nf '${v}'\r\n",
    'bash -c \'printf "<%s>" "${v}"\'',
    'printf \'<%s>\' \'{"key": "${v}"}\' "{{ ${v} }}"',
]
PYTHON = [
    "print('${v}')",
    'print("a ${v} b", len("${v}"))',
    "print('''it is ${v}.''')",
    "print(r'\\n${v}.')",
    "print('%s ${v}' % 1)",
    "print('{} ${v}'.format(2))",
    "x = 3\nprint(f'{x} ${v}')",
    "print({'key': '${v}'})  # ${v}",
    "print(b'${v}')",
]

TIMES = [
    *("2024-02-29 00:00:00", "2024-03-31 01:02:03", "2023-12-31 23:59:59", "2024-01-01 00:30:00"),
    *("2021-01-03 12:00:00", "2024-12-30 06:07:08", "2023-03-01 13:05:09", "2022-10-31 18:45:00"),
    *("2020-12-31 00:00:01", "2025-06-15 09:00:00"),
]
ZONES = ["UTC", "Asia/Shanghai", "UTC", "America/Los_Angeles", "UTC", "Asia/Kolkata"]
PATTERNS = ["yyyyMMdd", "yyyy-MM-dd", "yyyy/MM/dd", "yyyyMMddHHmmss", "yyyy-MM-dd HH:mm:ss"]
PATTERNS += ["yyyyMM", "yyyy-MM", "HHmmss", "yyMMdd", "yyyy年M月d日", "yyyy-MM-dd'T'HH", "dd", "D"]
RARE_PATTERNS = ["YYYY", "YYYYMMdd", "YYYYww", "EEE", "EEEE", "MMM", "MMMM d", "u", "hh a", "k K"]
RARE_PATTERNS += ["w", "W", "F", "G", "ss.SSS", "Z", "XXX", "z", "yyyyy", "y", "Q", "e"]
SHIFTS = ["", "", "-1", "+1", "-7", "+7*2", "-30", "-1/24", "+3/24", "-1/24/60", "-25/24", "-365"]
# Those that version 3.1.1 has.
FUNCTIONS = ["add_months({f},{n})", "add_months({f},12*{n})", "month_begin({f},{n})"]
FUNCTIONS += ["month_end({f},{n})", "week_begin({f},{n})", "week_end({f},{n})"]
FUNCTIONS += ["timestamp(yyyyMMddHHmmss)", "timestamp(yyyyMMddHHmmss-1)"]
BUILT_IN = ["${system.biz.date}", "${system.biz.curdate}", "${system.datetime}"]


def show(flow: Workflow, name: str, names: list[str], *given: Task | Parameter) -> Task:
    return flow.shell(name, "\n".join(f'echo "{it}=<${{{it}}}>"' for it in names), *given)


def mark(flow: Workflow, name: str, *needs: Task, fails: bool = False) -> Task:
    return flow.shell(name, "echo ran" + "\nexit 3" * fails, *needs)


def give(flow: Workflow, name: str, values: dict[str, str], *given: Task | Parameter) -> Task:
    lines = [f"echo '#{{setValue({key}={value})}}' >&3" for key, value in values.items()]
    outputs = [Parameter(key, direct="OUT") for key in values]
    return flow.shell(name, "\n".join([*lines, SETTLE]), *outputs, *given)


# DolphinScheduler does not wait for the thread that reads a task's output, and would lose values.
SETTLE = "sleep 2"


def parameters(flow: Workflow, random: Random) -> None:
    names = random.sample(["region", "table", "DAY", "p1", "db_name", "bizDate", "path"], 3)
    flow.parameters = [Parameter(name, random.choice(TEXTS)) for name in names]
    first, second, third = names
    if random.random() < 0.4:
        flow.start_parameters = {first: random.choice(WORDS)}
    plain = show(flow, "global", names)
    local = Parameter(second, random.choice(TEXTS))
    hiding = show(flow, "local", names, plain, local)
    show(flow, "later", [second], hiding)
    built = random.choice(["${%s}", "${%s}/x", "x/${%s}", "${%s}${%s}"]).replace("%s", third)
    match random.randrange(9):
        case 0 | 1:
            flow.parameters.append(Parameter("built", built))
            show(flow, "nested", ["built"])
        case 2:
            show(flow, "nested", ["built"], Parameter("built", built))
        case 3:
            own = Parameter(third, random.choice(WORDS))
            show(flow, "nested", ["built", third], Parameter("built", built), own)
        case 4:
            flow.parameters.append(Parameter("built", built))
            show(flow, "nested", ["built"], Parameter(third, random.choice(WORDS)))
        case 5:
            number = Parameter("n", random.choice(["7", "-2", "41"]), type="INTEGER")
            flow.shell("sum", "echo $((${n} * 2 + 1))", number)
            flow.python("python", "print(${n} * 2 + 1)", number)
        case 6:
            name = random.choice(["a.b", "a-b", "日期", "PATH", "1st"])
            flow.parameters.append(Parameter(name, random.choice(WORDS)))
            flow.shell("named", f'echo "${{{name}}}" | cat')
        case 7:
            flow.shell("own", 'for i in 1 2; do echo "${i} ${i:-x} ${none:-y}"; done')
        case 8:
            flow.shell("unset", 'echo "<${nowhere}>"').traits.add("undefined name")


def quoting(flow: Workflow, random: Random) -> None:
    value = random.choice(CODE if random.random() < 0.35 else TEXTS)
    flow.parameters = [Parameter("v", value)]
    for number, script in enumerate(random.sample(BASH, 4)):
        flow.shell(f"bash{number}", script)
    flow.python("python", random.choice(PYTHON))
    for task in flow.tasks:
        if "\n" in value and "${v}" in task.settings["rawScript"].partition(" # ")[2]:
            task.traits.add("lines in a comment")


def date(random: Random) -> str:
    if random.random() < 0.6:
        return f"$[{random.choice(PATTERNS)}{random.choice(SHIFTS)}]"
    pattern = random.choice(["yyyyMMdd", "yyyy-MM-dd"])
    return f"$[{random.choice(FUNCTIONS).format(f=pattern, n=random.randint(-3, 2))}]"


def dates(flow: Workflow, random: Random) -> None:
    flow.parameters = [Parameter("day", date(random)), Parameter("biz", random.choice(BUILT_IN))]
    flow.shell("script", "\n".join(f'echo "{date(random)}"' for _ in range(5)))
    show(flow, "held", ["day", "biz", "own"], Parameter("own", f"dt={date(random)}/x"))
    match random.randrange(8):
        case 0 | 1 | 2 | 3:
            for number, pattern in enumerate(random.sample(RARE_PATTERNS, 3)):
                flow.shell(f"rare{number}", f'echo "$[{pattern}]"')
        case 4:
            flow.python("python", f'print("{date(random)}", "${{day}}")')
        case 5:
            flow.shell("built-in", f'echo "{random.choice(BUILT_IN)}"').traits.add("built-in date")
        case 6:
            show(flow, "built-in", ["own"], Parameter("own", random.choice(BUILT_IN)))
        case 7:
            flow.start_parameters = {"day": "20200102"}


def bare_dates(flow: Workflow, random: Random) -> None:
    """With no parameter at all, DolphinScheduler takes another path."""
    flow.shell("script", f'echo "$[yyyyMMdd{random.choice(SHIFTS)}]"').traits.add("no parameters")


def scheduled(flow: Workflow, random: Random) -> None:
    flow.zone = ZONES[int(flow.name[-2:]) % len(ZONES)]
    flow.parameters = [Parameter("at", "$[yyyyMMddHHmmss]"), Parameter("biz", "${system.datetime}")]
    show(flow, "held", ["at", "biz"])
    script = flow.shell("script", f'echo "$[yyyy-MM-dd HH:mm:ss] {date(random)}"')
    if flow.zone != "UTC":
        script.traits.add("zone unlike the server's")


def outputs(flow: Workflow, random: Random) -> None:
    value, other = random.sample(WORDS, 2)
    out = Parameter("x", direct="OUT")
    flow.parameters = [Parameter("x", "global")] if random.random() < 0.4 else []
    match int(flow.name[-2:]) % 14:
        case 0:
            source = give(flow, "give", {"x": value, "y": other})
            source = show(flow, "between", ["y"], source)
        case 1:
            source = give(flow, "again", {"x": "${x}+"}, give(flow, "give", {"x": value}))
        case 2:
            awkward = random.choice(["a b", "{{ x }}", "[1, 2]", "f(x)", '{"a": 1}', " pad "])
            source = give(flow, "give", {"x": awkward})
        case 3:
            script = f'x={value}\necho "#{{setValue(x=$x-$((6 * 7)))}}" >&3\n{SETTLE}'
            source = flow.shell("give", script, out)
        case 4:
            line = f"print('${{setValue(x=%s)}}' % '{value}', file=sys.__stdout__, flush=True)"
            source = flow.python("give", f"import time\n{line}\ntime.sleep(2)", out)
            source.traits.add("output of Python")
        case 5:
            lines = [f"echo '${{setValue(x={it})}}' >&3" for it in (value, other)]
            source = flow.shell("give", "\n".join([*lines, SETTLE]), out)
        case 6:
            source = mark(flow, "between", give(flow, "give", {"x": value}))
            show(flow, "hidden", ["x"], source, Parameter("x", other))
        case 7:
            sides = give(flow, "left", {"x": value}), give(flow, "right", {"y": other})
            source = show(flow, "join", ["x", "y"], *sides)
        case 8:
            source = flow.shell("give", "echo silent", Parameter("x", other, "OUT"))
        case 9:
            flow.parameters = [Parameter("x", "global")]
            line = random.choice(
                ["log: #{setValue(x=late)}", "#{setValue(x=)}", "#{setValue(y=1)}"]
            )
            source = flow.shell("give", f"echo '{line}' >&3\n{SETTLE}", out)
        case 10:
            source = give(flow, "give", {"x": random.choice(["k=v", "dt=2024/h=01", "YQ=="])})
        case 11:
            flow.parameters = [Parameter("x", "global")]
            source = flow.shell("give", f"echo '#{{setValue(x={value})}}' >&3\n{SETTLE}")
            show(flow, "beside", ["x"], mark(flow, "apart"))
        case 12:
            source = give(flow, "give", {"x": "$[yyyyMMdd-1]"}, Parameter("unused", "1"))
            show(flow, "built", ["path"], source, Parameter("path", "/data/${x}"))
        case _:
            script = f"echo '#{{setValue(x={value})}}' >&2\n{SETTLE}"
            source = flow.shell("give", script, out)
    show(flow, "show", ["x"], source)


def condition(random: Random) -> str:
    def comparison() -> str:
        if random.random() < 0.55:
            operator = random.choice(["==", "!=", "<", "<=", ">", ">="])
            return f"${{n}} {operator} {random.choice(['0', '5', '10', '2.5'])}"
        quote, text = random.choice("'\""), random.choice(["a", "b", "订单", "5"])
        return f"${{s}} {random.choice(['==', '==', '!='])} {quote}{text}{quote}"

    shape = random.choice(["{}", "{}", "{}", "{} && {}", "{} || {}", "!({})", "({} || {}) && {}"])
    return shape.format(comparison(), comparison(), comparison())


def switches(flow: Workflow, random: Random) -> None:
    number = random.choice(["0", "5", "9", "10", "-1", "2.5", "5.0", "100", "010"])
    values = {"n": number, "s": random.choice(["a", "b", "订单", "5", "A", "a b"])}
    if random.random() < 0.35:
        before = give(flow, "give", values)
    else:
        flow.parameters = [Parameter(*it) for it in values.items()]
        before = mark(flow, "first")
        if random.random() < 0.3:
            flow.start_parameters = {"n": "7"}
    cases = [{"condition": condition(random), "nextNode": CodeOf(it)} for it in ("one", "two")]
    if random.random() < 0.15:
        odd = ["'${s}' == 'a'", '"${n}" == "5"', "${n} % 2 == 0", "${n} === 5", "true"]
        cases[0]["condition"] = random.choice(odd)
    choice = {"dependTaskList": cases, "nextNode": CodeOf("other")}
    switch = flow.add("choose", "SWITCH", {"switchResult": choice}, before)
    branches = [mark(flow, it, switch) for it in ("one", "two", "other")]
    follow_branches(flow, random, branches)


def follow_branches(flow: Workflow, random: Random, branches: list[Task]) -> None:
    match random.randrange(6):
        case 0:
            mark(flow, "join", *branches)
        case 1:
            mark(flow, "join", mark(flow, "longer", branches[0]), *branches[1:])
        case 2:
            mark(flow, "join", branches[0], mark(flow, "apart")).traits.add("join from outside")
        case 3:
            mark(flow, "last", mark(flow, "next", branches[0]))
            mark(flow, "failing", branches[1], fails=True)
        case 4:
            # One branch is a step on the way to the other.
            branches[1].needs.append(branches[0].name)


def conditions(flow: Workflow, random: Random) -> None:
    count = random.randint(1, 3)
    tried = [mark(flow, f"try{it}", fails=random.random() < 0.4) for it in range(count)]

    def group() -> dict[str, object]:
        items = [
            {"depTaskCode": CodeOf(it.name), "status": random.choice(["SUCCESS"] * 2 + ["FAILURE"])}
            for it in random.sample(tried, random.randint(1, count))
        ]
        return {"relation": random.choice(["AND", "OR"]), "dependItemList": items}

    groups = [group() for _ in range(random.randint(1, 2))]
    settings = {
        "dependence": {"relation": random.choice(["AND", "OR"]), "dependTaskList": groups},
        "conditionResult": {"successNode": [CodeOf("yes")], "failedNode": [CodeOf("no")]},
    }
    check = flow.add("check", "CONDITIONS", settings, *tried)
    check.traits.add("conditions")
    follow_branches(flow, random, [mark(flow, "yes", check), mark(flow, "no", check)])


def graphs(flow: Workflow, random: Random) -> None:
    scripts = ["echo ran"] * 7 + [
        "echo ran\nexit 2",
        "false\necho on",
        "false | cat",
        "echo a; false",
    ]
    scripts += ["set -e\nfalse\necho on", 'echo "<$unset>"', "no-such-command\necho on"]
    for number in range(6):
        needs = random.sample(flow.tasks, min(number, random.randint(0, 2)))
        task = flow.shell(f"t{number}", random.choice(scripts), *needs)
        task.is_disabled = number > 0 and random.random() < 0.15


def sub_workflows(flow: Workflow, random: Random) -> None:
    def call(parent: Workflow, child: Workflow, *given: Task | Parameter) -> Task:
        parent.children.append(child)
        settings = {"processDefinitionCode": CodeOf(child.name)}
        return parent.add("call", "SUB_PROCESS", settings, *given)

    ours, theirs, third = random.sample([*WORDS, "a b"], 3)
    child = Workflow(f"{flow.name}-child")
    flow.parameters = [Parameter("shared", ours), Parameter("day", date(random))]
    child.parameters = [Parameter("shared", theirs), Parameter("own", third)]
    inner = show(child, "inner", ["shared", "own", "day"])
    given: list[Task | Parameter] = []
    shown = ["shared"]
    match int(flow.name[-2:]) % 9:
        case 0:
            child.shell("dated", f'echo "{date(random)}"')
        case 1:
            mark(child, "failing", inner, fails=True)
        case 2:
            flow.start_parameters = {"shared": "started"}
        case 3:
            given = [Parameter("own", "local")]
        case 4:
            given = [give(flow, "give", {"own": "output"}), Parameter("own", "${own}")]
        case 5:
            given = [give(flow, "give", {"own": "output"})]
        case 6:
            give(child, "answer", {"answer": theirs}, inner)
            flow.parameters.append(Parameter("answer", "none"))
            given, shown = [Parameter("answer", direct="OUT")], ["answer"]
        case 7:
            grandchild = Workflow(f"{flow.name}-grandchild", parameters=[Parameter("own", "deep")])
            show(grandchild, "deepest", ["shared", "own", "day"])
            call(child, grandchild, inner)
        case 8:
            child.parameters += [Parameter("at", date(random)), Parameter("path", "/x/${shared}")]
            show(child, "built", ["at", "path"])
    caller = call(flow, child, *given)
    if shown == ["answer"]:
        caller.traits.add("output of a child")
    show(flow, "after", shown, caller)


def sql(flow: Workflow, random: Random) -> None:
    value = random.choice([*TEXTS, "it's", 'say "hi"', r"c:\d", "a;b", "-- x", "?", "$1", ":v"])
    flow.parameters = [Parameter("v", value), Parameter("day", "$[yyyy-MM-dd-1]")]
    bound = ["${v}", "'${v}'", '"${v}"', "'<' || ${v} || '>'", "length(${v})", "upper('${v}')"]
    flow.sql("bound", f"WRITE({random.choice(bound)})")
    out = Parameter("x", direct="OUT")
    match int(flow.name[-2:]) % 15:
        case 0:
            kind, number = random.choice(
                [("INTEGER", "7"), ("LONG", "9000000000"), ("DOUBLE", "1.5")]
            )
            flow.sql("typed", "WRITE(${n} / 2)", Parameter("n", number, type=kind))
        case 1:
            flow.sql("dated", f"WRITE('{date(random)}')")
            flow.sql("cast", "WRITE(CAST(${day} AS date) + 1)")
        case 2:
            flow.sql("number", "WRITE($[yyyyMMdd] + 1)")
            flow.sql("literal", "WRITE(date '$[yyyy-MM-dd]' - 1)")
            flow.sql("within", "WRITE('dt=$[yyyyMMdd-1]/x')")
        case 3:
            pasted = Parameter("p", random.choice(["1 + 2", "upper('a')", "42"]))
            flow.sql("pasted", "WRITE(!{p})", pasted)
        case 4:
            flow.sql("around", "WRITE('main')", before=["WRITE(${day})"], after=["WRITE('post')"])
        case 5:
            flow.sql("several", "WRITE('a;b');\nWRITE(${v}); -- it's done", segmentSeparator="")
            flow.sql("split", "WRITE(1);\nWRITE(2);\n", segmentSeparator=";")
        case 6:
            broken = flow.sql("broken", "WRITE(1 / 0)", before=["WRITE('pre')"])
            mark(flow, "after", broken)
        case 7 | 8:
            column = random.choice(["count(*)", "'订单 a'", "1.50", "true", "NULL", "${day}"])
            show(flow, "show", ["x"], flow.sql("query", f"SELECT {column} AS x", out))
        case 9:
            flow.parameters.append(Parameter("x", "global"))
            rows = random.choice([0, 2])
            query = f"SELECT x FROM generate_series(1, {rows}) AS x"
            show(flow, "show", ["x"], flow.sql("query", query, out))
        case 10:
            show(flow, "show", ["x"], flow.sql("count", "WRITE(1), ('other', 2)", out))
        case 11:
            listed = Parameter("ids", random.choice(["[1,3]", '["1","2"]']), type="LIST")
            query = "(SELECT count(*) FROM generate_series(1, 5) n WHERE n::text IN (${ids}))"
            if '"' not in listed.value:
                query = query.replace("::text", "")
            flow.sql("listed", f"WRITE({query})", listed)
        case 12:
            query = "SELECT x::text FROM generate_series(1, 3) AS x"
            source = flow.sql("query", query, Parameter("x", direct="OUT", type="LIST"))
            flow.shell("show", "echo '${x}'", source)
        case 13:
            flow.sql("use", "WRITE(${x})", give(flow, "give", {"x": random.choice(WORDS)}))
        case 14:
            flow.sql("within", "WRITE('%${v}%')").traits.add("bound within quotes")
            flow.sql("braces", "WRITE('{\"a\": {\"b\": 1}}'::json ->> 'a')")


KINDS: list[tuple[Callable[[Workflow, Random], None], int]] = [
    (parameters, 36),
    (quoting, 44),
    (dates, 36),
    (bare_dates, 2),
    (scheduled, 6),
    (outputs, 28),
    (switches, 36),
    (conditions, 28),
    (graphs, 14),
    (sub_workflows, 18),
    (sql, 32),
]


def seeded(seed: str) -> list[Workflow]:
    flows = []
    for fill, count in KINDS:
        for number in range(count):
            name = f"{fill.__name__.replace('_', '-')}-{number:02}"
            random = Random(f"{seed} {name}")
            flows.append(Workflow(name, random.choice(TIMES)))
            fill(flows[-1], random)
    return flows
