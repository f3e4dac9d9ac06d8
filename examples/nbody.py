"""A particle-mesh N-body simulation, and the recovery of its initial field by gradient descent."""

import argparse

import numpy as np

import einloom as el

FIELD, WAVES = ["x", "y", "z"], ["kx", "ky", "kz"]


def cloud_in_cell(positions):
    """The eight cells around each particle, wrapped round the box, and their weights."""
    shape = el.Shape("corner:8") + (positions[0].shape)
    n = shape[-1].size
    corner = el.range(positions[0].mesh, "corner:8")
    cells, weights = 0, 1
    for axis, position in enumerate(positions):
        upper = el.broadcast(el.equal(corner // 2**axis % 2, 1), shape)
        below = el.floor(position)
        cell = el.to_int32(below % n)
        cells = cells * n + el.where(upper, (cell + 1) % n, cell)
        weights = weights * el.where(upper, position - below, 1 - (position - below))
    return cells, weights


def paint(cells, weights):
    """The density, in particles per cell."""
    shape = weights.shape - "corner"
    return el.reshape(el.scatter_add(weights, cells, ("cell", shape.size)), shape)


def read_out(field, cells, weights):
    nearby = el.gather(el.reshape(field, ("cell", field.size)), cells, "cell")
    return el.reduce_sum(nearby * weights, reduced_dim="corner")


def gravity(density):
    """The three components of the field whose divergence is the mean density less this one."""
    n = density.shape[-1].size
    spectrum = el.rfft(density, FIELD, WAVES)
    k = [el.wavenumbers(density.mesh, dim, 1, density.dtype) for dim in spectrum.shape[:2]]
    k.append(el.wavenumbers(density.mesh, spectrum.shape[2], 1, density.dtype, cells=n))
    k_squared = el.add_n([el.square(part) for part in k])
    potential = spectrum * el.where(k_squared > 0, 1 / k_squared, 0)
    return [el.irfft(potential * (1j * el.sin(part)), WAVES, density.shape) for part in k]


def simulate(initial, steps=5, dt=0.3):
    """The density after `steps` kicks and drifts, from the Zel'dovich start of a linear field."""
    velocities = gravity(initial)
    grid = [el.range(initial.mesh, dim, initial.dtype) for dim in initial.shape]
    positions = [v + q for v, q in zip(velocities, grid, strict=True)]
    for _ in range(steps):
        cloud = cloud_in_cell(positions)
        forces = [read_out(part, *cloud) for part in gravity(paint(*cloud))]
        velocities = [v + dt * f for v, f in zip(velocities, forces, strict=True)]
        positions = [p + dt * v for p, v in zip(positions, velocities, strict=True)]
    return paint(*cloud_in_cell(positions))


def smooth_noise(n, amplitude=0.12):
    k = np.linalg.norm(np.meshgrid(*[2 * np.pi * np.fft.fftfreq(n)] * 3), axis=0)
    noise = np.fft.fftn(np.random.default_rng(0).normal(size=(n, n, n)))
    field = np.fft.ifftn(noise * np.exp(-2 * k**2)).real
    return amplitude * (field - field.mean()) / field.std()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cells", type=int, default=32)
    parser.add_argument("--iterations", type=int, default=150)
    parser.add_argument("--mesh", default="rows:2,cols:2")
    parser.add_argument("--layout", default="x:rows,y:cols,ky:rows,kz:cols")
    parser.add_argument("--picture", help="a PNG file to draw slices in; needs matplotlib")
    options = parser.parse_args()

    mesh = el.Mesh(el.Graph(), "mesh")
    shape = [(name, options.cells) for name in FIELD]
    truth = smooth_noise(options.cells).astype(np.float32)
    observed = simulate(el.import_array(mesh, truth, shape)).numpy()
    guess = el.get_variable(
        mesh, "guess", shape, initializer=truth.std() * 1e-2 * np.sin(1e4 * truth)
    )
    misfit = el.log(simulate(guess) + 1) - el.log(el.import_array(mesh, observed, shape) + 1)
    loss = el.reduce_mean(el.square(misfit))
    runtime = el.Runtime(mesh.graph, options.mesh, options.layout)
    step = runtime.compile([loss], el.optimize.AdamWOptimizer(3e-3, 0).minimize(loss))
    losses = [step()[0] for _ in range(options.iterations)]

    (recovered,) = runtime.run([guess])
    correlation = np.corrcoef(recovered.ravel(), truth.ravel())[0, 1]
    print(
        f"Misfit {losses[0]:.2e} -> {losses[-1]:.2e}; correlation with the truth {correlation:.3f}"
    )
    if options.picture:
        draw(
            options.picture,
            {"Initial field": truth, "Final density": observed, "Recovered field": recovered},
        )


def draw(path, fields):
    import matplotlib.pyplot as plt

    figure, panels = plt.subplots(1, len(fields), figsize=(9, 3.2), layout="constrained")
    for panel, (title, field) in zip(panels, fields.items(), strict=True):
        panel.imshow(field[:4].mean(0), cmap="magma")
        panel.set(title=title, xticks=[], yticks=[])
    figure.savefig(path, dpi=80)


if __name__ == "__main__":
    main()
