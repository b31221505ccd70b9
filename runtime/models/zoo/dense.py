"""Networks with an answer for each place in the image."""

from ....compiler.graph.ir import Graph
from .builder import Builder


def yolo(width: int = 16, classes: int = 80) -> Graph:
    """A detector in YOLO's style: cross-stage blocks, pyramid pooling, and heads at three scales."""
    net = Builder()

    def unit(
        x: str, name: str, filters: int, kernel: int = 1, stride: int = 1, gain: float = 2.4
    ) -> str:
        return net.silu(
            net.batch_norm(net.conv(x, name, filters, kernel, stride, gain=gain), f"{name}.bn")
        )

    def cross_stage(x: str, name: str, filters: int) -> str:
        kept = net.node(
            "Split", unit(x, f"{name}.in", filters), name=f"{name}.split", outputs=2, axis=1
        )
        worked = net.nodes[-1].outputs[1]
        net.channels[kept] = net.channels[worked] = filters // 2
        branch = unit(
            unit(worked, f"{name}.a", filters // 2, 3), f"{name}.b", filters // 2, 3, gain=1
        )
        return unit(
            net.node("Concat", kept, worked, net.node("Add", worked, branch), axis=1),
            f"{name}.out",
            filters,
        )

    x, levels = unit(net.image(320, 320), "stem", 2 * (width // 2 or 1), 3, 2), []
    for level in range(1, 5):
        x = cross_stage(
            unit(x, f"down{level}", width << level, 3, 2), f"stage{level}", width << level
        )
        levels.append(x)
    pools = [unit(levels.pop(), "pyramid.in", width << 3)]
    for _ in range(3):
        pools.append(net.max_pool(pools[-1], 5, 1))
    features = [unit(net.node("Concat", *pools, axis=1), "pyramid.out", width << 4, gain=0.5)]
    for level in (3, 2):
        larger = net.node(
            "Resize", features[-1], "", net.constant([1.0, 1.0, 2.0, 2.0]), mode="nearest"
        )
        features.append(
            cross_stage(
                net.node("Concat", larger, levels.pop(), axis=1), f"neck{level}", width << level
            )
        )
    heads = []
    for number, feature in enumerate(features):
        head = net.conv(
            unit(feature, f"head{number}.a", 4 * width, 3),
            f"head{number}.b",
            5 + classes,
            1,
            bias=True,
            gain=1,
        )
        heads.append(net.node("Reshape", head, net.constant([0, 5 + classes, -1])))
    return net.finish(detections=net.node("Sigmoid", net.node("Concat", *heads, axis=2)))


def unet(width: int = 16, depth: int = 4, classes: int = 4) -> Graph:
    net = Builder()

    def double(x: str, name: str, filters: int) -> str:
        for part in "ab":
            x = net.node(
                "Relu",
                net.batch_norm(net.conv(x, f"{name}.{part}", filters, 3), f"{name}.{part}.bn"),
            )
        return x

    x, skips = net.image(256, 256), []
    for level in range(depth):
        skips.append(double(x, f"down{level}", width << level))
        x = net.max_pool(skips[-1], 2, 2)
    x = double(x, "bottom", width << depth)
    for level in reversed(range(depth)):
        weights = net.parameter(
            f"up{level}.weight", (net.channels[x], width << level, 2, 2), net.channels[x] ** -0.5
        )
        x = net.node("ConvTranspose", x, weights, name=f"up{level}", strides=[2, 2])
        net.channels[x] = width << level
        x = double(net.node("Concat", skips.pop(), x, axis=1), f"merge{level}", width << level)
    return net.finish(mask=net.conv(x, "head", classes, 1, bias=True))


def conv_chain(layers: int = 6, width: int = 32) -> Graph:
    """An image-to-image chain of 3x3 convolutions on a 1080p frame, as in denoising."""
    net = Builder()
    x = net.image(1080, 1920)
    for layer in range(layers - 1):
        x = net.node("Relu", net.conv(x, f"conv{layer}", width, 3, bias=True))
    return net.finish(output=net.conv(x, "last", 3, 3, bias=True, gain=1))
