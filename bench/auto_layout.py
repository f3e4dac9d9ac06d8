"""Times the layout search, and checks its choices against measured steps.

`search` times a 24-layer Transformer over the mesh shapes of 512 processors. `peer` races
mesh_tensorflow.auto_mtf on one graph. `choice`, under `mpirun -n 2`, measures every legal layout of
five models, and compares the automatic one with the best.
"""

import argparse
import itertools
import statistics
import sys
import time

import harness

PEER = "auto_mtf"
SEARCH_SECONDS, PEER_RATIO, CHOICE_RATIO = 2, 10, 1.1
LARGE = {"batch": 512, "length": 1024, "d_model": 1024, "d_ff": 4096, "heads": 16, "vocab": 32768}
SMALL = {"batch": 4, "length": 64, "d_model": 128, "d_ff": 512, "heads": 4, "vocab": 256}


def transformer(lib, mesh, layers, sizes, int32="int32"):
    """The loss of a pre-norm Transformer. `lib` is einloom or mesh_tensorflow."""
    head = sizes["d_model"] // sizes["heads"]
    sizes = sizes | {"d_k": head, "d_v": head, "memory": sizes["length"]}
    dims = {name: lib.Dimension(name, size) for name, size in sizes.items()}
    counter = itertools.count()

    def shape(names):
        return lib.Shape([dims[name] for name in names.split()])

    def weights(names):
        return lib.get_variable(mesh, f"w{next(counter)}", shape(names))

    def dense(x, weight_names, names):
        return lib.einsum([x, weights(weight_names)], shape(names))

    def norm(x):
        variance = lib.reduce_mean(lib.square(x), reduced_dim=dims["d_model"])
        return x * lib.rsqrt(variance + 1e-6) * weights("d_model")

    tokens = lib.range(mesh, dims["length"], int32) + lib.range(mesh, dims["batch"], int32)
    x = lib.gather(weights("vocab d_model"), tokens, dims["vocab"], shape("batch length d_model"))
    for _ in range(layers):
        h = norm(x)
        memory = lib.rename_dimension(h, "length", "memory")
        q = dense(h, "d_model heads d_k", "batch heads length d_k")
        k = dense(memory, "d_model heads d_k", "batch heads memory d_k")
        v = dense(memory, "d_model heads d_v", "batch heads memory d_v")
        scores = lib.einsum([q, k], shape("batch heads length memory")) * head**-0.5
        mixed = lib.einsum(
            [lib.softmax(scores, dims["memory"]), v], shape("batch heads length d_v")
        )
        x += dense(mixed, "heads d_v d_model", "batch length d_model")
        h = lib.relu(dense(norm(x), "d_model d_ff", "batch length d_ff"))
        x += dense(h, "d_ff d_model", "batch length d_model")
    logits = dense(norm(x), "d_model vocab", "batch length vocab")
    return lib.reduce_mean(
        lib.layers.softmax_cross_entropy_with_logits(logits, tokens, dims["vocab"])
    )


def timed(function, *arguments, **options):
    start = time.perf_counter()
    result = function(*arguments, **options)
    return time.perf_counter() - start, result


def search(_options):
    import einloom as el

    graph = el.Graph()
    loss = transformer(el, el.Mesh(graph, "mesh"), 24, LARGE)
    el.optimize.AdamWOptimizer(1e-3).minimize(loss)
    print(f"24 layers with AdamW, {graph.to_string.count(chr(10))} operations, 512 processors")
    slowest = 0
    for goal, limit in [("memory", None), ("time", None), ("time", 8 * 2**30)]:
        for dimensions in (2, None):
            seconds, (layout, mesh_shape) = timed(
                el.auto.layout_and_mesh_shape,
                *(graph, 512, [loss], dimensions),
                objective=goal,
                memory_limit=limit,
            )
            slowest = max(slowest, seconds)
            case = f"{goal}{' in 8 GiB' if limit else ''}, {dimensions or 'any'} mesh dimensions"
            print(f"{case:36}{seconds:7.3f} s  {mesh_shape} {layout}")
    start = time.perf_counter()
    try:
        el.auto.layout_and_mesh_shape(graph, 512, [loss], objective="time", memory_limit=2**30)
    except el.auto.NoLayoutFits as error:
        seconds = time.perf_counter() - start
        print(f"{'time in 1 GiB, 2 mesh dimensions':36}{seconds:7.3f} s  {error}")
    seconds, _ = timed(el.auto.explain, graph, "a:64,b:64", "batch:a,length:b", [loss])
    print(f"{'explain for 4096 processors':36}{seconds:7.3f} s")
    if slowest > SEARCH_SECONDS:
        sys.exit(f"Over the target of {SEARCH_SECONDS} s")


def measure(engine, layers):
    if engine == PEER:
        import mesh_tensorflow as lib
        import mesh_tensorflow.auto_mtf as auto
        import tensorflow.compat.v1 as tf

        tf.disable_eager_execution()
        int32 = tf.int32
    else:
        import einloom.auto as auto

        import einloom as lib

        int32 = "int32"
    graph = lib.Graph()
    loss = transformer(lib, lib.Mesh(graph, "mesh"), layers, LARGE, int32)
    variables = [v.outputs[0] if engine == PEER else v for v in graph.trainable_variables]
    outputs = [loss, *lib.gradients([loss], variables)]
    seconds, (layout, mesh_shape) = timed(auto.layout_and_mesh_shape, graph, 512, outputs)
    rules = {
        d.name: sorted(layout.mesh_dimension_name_to_tensor_dimension_names(d.name))
        for d in mesh_shape
    }
    return {"seconds": seconds, "choice": f"{mesh_shape.to_integer_list} {rules}"}


def peer(options):
    results = {
        engine: harness.run_engine(engine, [options.layers], options.peers_python)[0]
        for engine in ("einloom", PEER)
    }
    for engine, result in results.items():
        print(f"{engine:10}{result['seconds']:9.4f} s  {result['choice']}")
    ratio = results[PEER]["seconds"] / results["einloom"]["seconds"]
    print(f"{options.layers} layers: {ratio:.0f}x")
    if ratio < PEER_RATIO:
        sys.exit(f"Under the target of {PEER_RATIO}x")


def models(el):
    """Functions from a mesh to a loss."""

    def data(mesh, shape):
        return el.get_variable(mesh, mesh.graph.unique_name("data"), shape, trainable=False)

    def perceptron(batch, io, hidden):
        def build(mesh):
            x = data(mesh, [("batch", batch), ("io", io)])
            h = el.layers.dense(x, ("hidden", hidden), activation=el.relu)
            return el.reduce_mean(el.square(el.layers.dense(h, ("io", io)) - x))

        return build

    def experts(mesh):
        x = data(mesh, "batch:96,io:256")
        gates = el.softmax(el.layers.dense(x, "experts:6"), "experts")
        h = el.layers.dense(x, "experts:6,hidden:255", activation=el.relu)
        y = el.layers.dense(h * gates, "io:256", reduced_dims="experts,hidden")
        return el.reduce_mean(el.square(y - x))

    def recurrent(mesh):
        w, u = (
            el.get_variable(mesh, "w", "old:192,state:192"),
            data(mesh, "time:24,batch:128,io:64"),
        )

        def step(carry, entries):
            old = el.rename_dimension(carry[0], "state", "old")
            return [el.tanh(el.einsum([old, w], "batch,state") + entries[0])], []

        inputs = el.layers.dense(u, "state:192")
        (last,), _ = el.scan(step, [el.zeros(mesh, "batch:128,state:192")], [inputs], "time")
        return el.reduce_mean(el.square(last))

    return {
        "wide perceptron": perceptron(32, 1024, 2048),
        "narrow perceptron": perceptron(8192, 64, 128),
        "mixture of experts": experts,
        "recurrent network": recurrent,
        "Transformer": lambda mesh: transformer(el, mesh, 2, SMALL),
    }


def legal_steps(el, loss, updates):
    """The compiled step of every layout over one mesh dimension, by the set of its split names."""
    shapes = [line.rsplit("(", 1)[1][:-1] for line in loss.graph.to_string.splitlines()]
    names = sorted({name for shape in shapes for name in el.Shape(shape).dimension_names})
    steps, pending = {}, [()]
    for split in pending:
        runtime = el.Runtime(loss.graph, [("all", el.rank_count())], [(n, "all") for n in split])
        try:
            steps[frozenset(split)] = runtime.compile([loss], updates)
        except ValueError:
            continue
        pending += [(*split, name) for name in names if not split or name > split[-1]]
    return steps


def median_steps(steps, rounds):
    """Rounds go through all the steps, so that a slow spell of the machine hits them alike."""
    times = {key: [] for key in steps}
    for _ in range(rounds):
        for key, step in steps.items():
            step()
            times[key].append(timed(step)[0])
    return {key: statistics.median(own) for key, own in times.items()}


def choice(options):
    import einloom as el

    machine = el.auto.Machine.measure() if options.measure else None
    worst = 0
    for name, build in models(el).items():
        loss = build(el.Mesh(el.Graph(), "mesh"))
        updates = el.optimize.SgdOptimizer(1e-3).minimize(loss)
        runtime = el.Runtime(loss.graph, layout="auto", machine=machine)
        predicted = runtime.compile([loss], updates).explain().seconds
        chosen = frozenset(runtime.layout.mesh_dimension_name_to_tensor_dimension_names("mesh_0"))
        steps = legal_steps(el, loss, updates)
        times = median_steps(steps, options.rounds)
        best = min(times, key=times.get)
        worst = max(worst, times[chosen] / times[best])
        if el.rank() > 0:
            continue
        print(
            f"{name:20}{len(steps):3} layouts, {times[best] * 1e3:.2f} to "
            f"{max(times.values()) * 1e3:.2f} ms; chosen {times[chosen] * 1e3:.2f} ms (predicted "
            f"{predicted * 1e3:.2f}), {times[chosen] / times[best]:.3f} of the best; "
            f"chose {sorted(chosen)}, best {sorted(best)}"
        )
    if el.rank() == 0 and worst > CHOICE_RATIO:
        sys.exit(f"A choice is over {CHOICE_RATIO} of the best")


def main():
    harness.serve(measure)
    parser = argparse.ArgumentParser(description=__doc__)
    parts = {part.__name__: part for part in (search, peer, choice)}
    parser.add_argument("part", choices=parts)
    parser.add_argument("--peers-python", default=sys.executable, help="has mesh_tensorflow")
    parser.add_argument("--layers", type=int, default=2, help="for `peer`")
    parser.add_argument("--rounds", type=int, default=25, help="for `choice`")
    parser.add_argument("--measure", action="store_true", help="`choice` measures the machine")
    options = parser.parse_args()
    parts[options.part](options)


if __name__ == "__main__":
    main()
