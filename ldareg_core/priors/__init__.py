"""What a first layer's weights are expected to be like."""
